import type { ApprovalInfo } from "@runwire/client";
import { ShieldCheck } from "lucide-preact";
import { useContext } from "preact/hooks";
import { client } from "../api.ts";
import type { Listing } from "../hooks.ts";
import { href } from "../route.ts";
import { moment, person, relative, t } from "../text.ts";
import { Approval } from "../ui/Approval.tsx";
import { Empty } from "../ui/bits.tsx";
import { Header, ShellContext } from "../ui/Header.tsx";
import { ListPage } from "./ListPage.tsx";

export function Approvals({ listing }: { listing: Listing<ApprovalInfo> }) {
  const { me } = useContext(ShellContext);
  const empty = (
    <Empty
      icon={ShieldCheck}
      title={t("Nothing is waiting")}
      text={t("Actions that need a decision appear here, from every chat.")}
    />
  );
  return (
    <>
      <Header title={t("Approvals")} />
      <ListPage {...{ listing, empty }}>
        {(info) => (
          <Approval
            key={info.approvalId}
            session={client.session(info.agentId, info.sessionId)}
            request={info}
            canDecide={info.canDecide}
          >
            <p class="meta">
              <span>{info.agentId}</span>
              <span>{t("Asked by {}", person(info.requester))}</span>
              <time dateTime={info.createdAt} title={moment(info.createdAt)}>
                {relative(info.createdAt)}
              </time>
              {/* A named approver sees the approval, and nothing else of its session. */}
              {(me.operator || me.userId === info.requester) && (
                <a href={href("chat", info.agentId, info.sessionId)}>{t("Open the chat")}</a>
              )}
            </p>
          </Approval>
        )}
      </ListPage>
    </>
  );
}
